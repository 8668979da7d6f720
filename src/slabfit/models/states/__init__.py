"""What a chain holds, for each way of sampling."""
