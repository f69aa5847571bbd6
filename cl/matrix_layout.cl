// The matrix in global memory, between the passes.
//
// A tile holds four elements: two adjacent rows of two mirrored columns. Both passes then use all
// of every tile that they touch. Side 0 of tile m is column WIDTH - m, and side 1 is the conjugate
// of column m. Columns 0 and WIDTH / 2 mirror themselves, and so are stored twice.

// Memory is quicker 64 bytes at a time. Where a tile (two rows of two mirrored columns) has 32, the tiles of two pairs
// of rows are interleaved.
#define INTERLEAVED_PAIRS (int)(64 / (4 * sizeof(Part)))

// The index of an element in the matrix. It is signed, so that compilers need not allow for wrapping, and can reach
// many elements from one address.
INLINE int tile_place(uint row_pair, int row, int tile, int side) {
  const int band = row_pair / INTERLEAVED_PAIRS, in_band = row_pair % INTERLEAVED_PAIRS;
  return band * INTERLEAVED_PAIRS * PITCH + (tile * INTERLEAVED_PAIRS + in_band) * 4 + side * 2 + row;
}

INLINE int tile_of_place(int place) { return place / INTERLEAVED_PAIRS % PITCH / 4; }
