"""What is drawn in Slicer's views, tables and plots. Nothing here changes a result or an input."""
