def heat(grid, rate):
    here = grid[1:-1, 1:-1]
    around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
    return {"heated": here + rate * (around - 4 * here)}
