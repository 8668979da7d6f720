"""Files and frames to checked tables and matrices. Nothing here knows a formula."""
