// A transpose in tiles of 64 x 64, for dims that are multiples of 64. device_functions.py puts kRows, kCols
// and a generated header before this file.
__global__ void __launch_bounds__(128) transpose(const float* in, float* out) {
  __shared__ convertTileScratch scratch;
  const int row = blockIdx.x % (kRows / 64) * 64;
  const int col = blockIdx.x / (kRows / 64) * 64;
  float x[32];
  float y[32];
  loadTile(x, in + row * kCols + col, kCols);
  convertTile(x, y, scratch);
  storeTile(y, out + col * kRows + row, kRows);
}

extern "C" int launchTranspose(const float* in, float* out, cudaStream_t stream) {
  transpose<<<kRows / 64 * (kCols / 64), 128, 0, stream>>>(in, out);
  return cudaGetLastError();
}
