"""From a user's model to a `Target`, with the checks that its marginal likelihood is defined."""
