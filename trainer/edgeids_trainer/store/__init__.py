"""The trainer's database. All of its SQL is here."""
