"""`muster hold`, `resume`, `prioritize`, `move`, `cancel` and `pause`."""
