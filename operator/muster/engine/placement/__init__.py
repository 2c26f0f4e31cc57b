"""Where an ask could go. Nothing here changes anything."""
