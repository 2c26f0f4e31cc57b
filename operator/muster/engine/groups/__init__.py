"""The lives of gangs and Reservations."""
