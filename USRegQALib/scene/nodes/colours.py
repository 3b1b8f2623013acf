"""The colours of what we draw, after Okabe and Ito's set, which stays distinct without colour vision."""

Colour = tuple[float, float, float]

BLUE: Colour = (0.34, 0.71, 0.91)
ORANGE: Colour = (0.90, 0.45, 0.0)
YELLOW: Colour = (0.94, 0.89, 0.26)
GREY: Colour = (0.45, 0.45, 0.45)
WHITE: Colour = (1.0, 1.0, 1.0)
AXES: tuple[Colour, ...] = ((0.0, 0.45, 0.70), (0.0, 0.62, 0.45), (0.80, 0.47, 0.65))
