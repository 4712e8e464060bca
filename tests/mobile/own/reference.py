def shifted(x, shift, scale):
    return {"y": scale * x + shift}
