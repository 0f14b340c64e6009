"""The service: a loop that learns the labeled topic, and one that answers the unlabeled."""
