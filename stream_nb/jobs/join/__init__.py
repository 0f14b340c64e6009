"""Joining labels that come later, and carry only an id, to their inputs.

| Module | Job |
|---|---|
| loop | Reads both topics, or stands by while another join does |
| ids | The id and the label of each record |
| pairs, held | Which input and which label of an id count |
| output | What is written for them, in transactions |
| progress | How far the topics have been joined, and how far they are in the state file |
| store, blocks, index | The state file: a log in SQLite, and where in it each id is |
"""
