"""What every protocol of `skillpin serve` shares: what is on offer, how it is called, and who may."""
