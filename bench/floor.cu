// The memory floor: a kernel that only reads `reads` vectors of 16 bytes and writes `writes` of them. Each
// block of 256 threads reads 1024 vectors, and writes its share of the output.
__global__ void moveVectors(const uint4* source, uint4* target, long long reads, long long writes,
                            int share) {
  uint4 loaded[4] = {};
  for (int i = 0; i < 4; ++i) {
    const long long at = blockIdx.x * 1024LL + i * 256 + threadIdx.x;
    if (at < reads) loaded[i] = source[at];
  }
  const long long first = static_cast<long long>(blockIdx.x) * share;
  const int count = static_cast<int>(min(static_cast<long long>(share), writes - first));
  unsigned mixed = 0;
  for (int i = 0; i < 4; ++i) {
    const int at = i * 256 + threadIdx.x;
    if (at < count) target[first + at] = loaded[i];
    mixed ^= loaded[i].x ^ loaded[i].y ^ loaded[i].z ^ loaded[i].w;
  }
  for (int at = 1024 + threadIdx.x; at < count; at += 256) target[first + at] = loaded[0];
  if (mixed == 0x9e3779b9u) *target = loaded[0];  // Keeps the compiler from dropping any load.
}

extern "C" int launchFloor(const uint4* source, uint4* target, long long reads, long long writes,
                           cudaStream_t stream) {
  const long long blocks = (reads + 1023) / 1024;
  const long long share = (writes + 8 * blocks - 1) / (8 * blocks) * 8;  // Whole cache lines.
  moveVectors<<<blocks, 256, 0, stream>>>(source, target, reads, writes, static_cast<int>(share));
  return cudaGetLastError();
}
