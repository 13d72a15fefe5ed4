"""Results for people: tables, sentences, exports and plots, all made from plain data."""
