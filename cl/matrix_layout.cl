// The matrix in global memory, between the passes.
//
// A tile holds four elements: two adjacent rows of two mirrored columns. Both passes then use all
// of every tile that they touch. Side 0 of tile m is column WIDTH - m, and side 1 is the conjugate
// of column m. Columns 0 and WIDTH / 2 mirror themselves, and so are stored twice.

INLINE uint tile_place(uint row_pair, uint row, uint tile, uint side) {
  return row_pair * PITCH + tile * 4 + side * 2 + row;
}
