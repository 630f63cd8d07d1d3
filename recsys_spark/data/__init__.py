"""From the user's tables to packed blocks."""
