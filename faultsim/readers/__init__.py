"""Read users' models and tables."""
