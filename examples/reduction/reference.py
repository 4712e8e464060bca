def row_sum(x):
    return {"sums": x.sum(axis=1)}
