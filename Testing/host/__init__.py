"""Just enough of the Slicer application, on slicer-core and Qt 5, to run the shipped module unchanged.

The scene, its nodes, the logics and the rendering are Slicer's own. The widgets are PyQt5's, seen through PythonQt's
rules and limited to members that were checked against PythonQt's, Slicer's and CTK's source.
"""
