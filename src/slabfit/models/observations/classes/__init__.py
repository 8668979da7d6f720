"""Responses of several classes, with an order or without."""
