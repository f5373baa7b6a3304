"""A measurement beside the most that it may be."""


def against(figure, most, style=".2f"):
    if most is None:
        return f"{figure:{style}}"
    return f"{figure:{style}} ({'meets' if figure <= most else 'MISSES'} {most})"
