// A job's floor. Each block of 256 threads reads 1024 vectors, and writes its share of the result's.
extern "C" __global__ void move(const uint4* source, uint4* target, long long reads, long long writes,
                                int writesInBlock) {
  uint4 loaded[4] = {};
  for (int i = 0; i < 4; ++i) {
    const long long at = blockIdx.x * 1024LL + i * 256 + threadIdx.x;
    if (at < reads) loaded[i] = source[at];
  }
  uint4 mixed = {};
  for (const uint4& v : loaded) mixed = {mixed.x ^ v.x, mixed.y ^ v.y, mixed.z ^ v.z, mixed.w ^ v.w};

  const long long first = static_cast<long long>(blockIdx.x) * writesInBlock;
  for (int i = threadIdx.x; i < writesInBlock && first + i < writes; i += 256) target[first + i] = mixed;
  if ((mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x9e3779b9u)
    *target = mixed;  // So that no load can be dropped.
}
