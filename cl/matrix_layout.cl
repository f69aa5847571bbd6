// The matrix in global memory, between the passes.
//
// A tile holds four elements: two adjacent rows of two mirrored columns. Both passes then use all
// of every tile that they touch. Side 0 of tile m is column WIDTH - m, and side 1 is the conjugate
// of column m. Columns 0 and WIDTH / 2 mirror themselves, and so are stored twice.

// Memory is quicker in pieces of 64 bytes. Where a tile has half that, two pairs of rows take turns.
#define INTERLEAVED_PAIRS (int)(64 / (4 * sizeof(Part)))

// Places are signed, so that compilers need not allow for wrapping, and reach many from one address.
INLINE int tile_place(uint row_pair, int row, int tile, int side) {
  const int band = row_pair / INTERLEAVED_PAIRS, in_band = row_pair % INTERLEAVED_PAIRS;
  return band * INTERLEAVED_PAIRS * PITCH + (tile * INTERLEAVED_PAIRS + in_band) * 4 + side * 2 + row;
}

INLINE int tile_of_place(int place) { return place / INTERLEAVED_PAIRS % PITCH / 4; }
