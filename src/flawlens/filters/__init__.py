"""Classical crack filters, and finding the specimen in a CT scan."""
