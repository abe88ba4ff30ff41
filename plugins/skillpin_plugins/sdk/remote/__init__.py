"""What the kinds that call another program share."""
