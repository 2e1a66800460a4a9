"""What quantile and Huber regression share."""
