"""The only code that speaks MongoDB. Losing a race is a return value; a failed operation raises."""
