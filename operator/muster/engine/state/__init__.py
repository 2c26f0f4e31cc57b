"""What is known, with one owner for each fact."""
