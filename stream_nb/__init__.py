"""A Naive Bayes classifier that learns from a Kafka stream."""
