"""From the values of fields to hashed features, a batch at a time. A field kind is one module."""
