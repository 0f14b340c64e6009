"""From the values of fields to hashed features, a batch at a time."""

# Snapshots name it. Raise it with any change to the features that an input gives.
VERSION = 1
