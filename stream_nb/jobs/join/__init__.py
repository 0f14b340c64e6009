"""Joining labels that come later, and carry only an id, to their inputs.

loop       reads both topics, and commits pairs and offsets together
progress   how far the topics have been joined, and how far they are in the state file
ids        the id and the label of each record
pairs      which input and which label of an id count, and what is written for them
store      a table from id to bytes, as a log in SQLite
index      where in that log each id is, in memory
"""
