"""Each candidate's Bayes factor beside some others, from which a fit's signals follow."""
