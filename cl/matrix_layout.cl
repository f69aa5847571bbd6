// The layout of the matrix in global memory, where it is stored between the passes.
//
// The matrix is stored in tiles of four elements: two adjacent rows of the mirrored columns m and WIDTH - m. In both
// the row pass and the column pass, a work-group then uses the whole of every tile that it touches. Side 0 of tile m is
// column WIDTH - m, and side 1 is the conjugate of column m. Columns 0 and WIDTH / 2 mirror themselves, and so are
// stored twice.

// Memory is faster when accessed 64 bytes at a time. So where a tile (two rows of two mirrored columns) has only 32
// bytes, the tiles of two pairs of rows are interleaved.
#define INTERLEAVED_PAIRS (int)(64 / (4 * sizeof(Part)))

// The index of an element in the matrix. The index is signed, so that compilers need not allow for wrap-around, and can
// reach many elements by constant offsets from one address.
INLINE int tile_place(uint row_pair, int row, int tile, int side) {
  const int band = row_pair / INTERLEAVED_PAIRS, in_band = row_pair % INTERLEAVED_PAIRS;
  return band * INTERLEAVED_PAIRS * PITCH + (tile * INTERLEAVED_PAIRS + in_band) * 4 + side * 2 + row;
}

INLINE int tile_of_place(int place) { return place / INTERLEAVED_PAIRS % PITCH / 4; }
