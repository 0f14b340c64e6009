"""From the bytes of records to a `RecordBatch`, and from predictions back to bytes.

A format is one module with a `Format` subclass, which `decoder.FORMATS` names.
"""
