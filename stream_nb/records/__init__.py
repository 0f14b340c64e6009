"""From the bytes of records to features and labels, and from scores back to bytes."""
