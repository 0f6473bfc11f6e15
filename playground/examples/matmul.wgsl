// Multiplies N by N matrices. Each invocation makes SPAN outputs of a row.
// It is right only where SPAN divides N: see the last loop's guard.

const N = 45u;
#define SPAN 1
override GROUP: u32 = 8;

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> product: array<f32>;

@compute @workgroup_size(GROUP, GROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let first = id.x * SPAN;
  if (id.y >= N) {
    return;
  }

  var sums: array<f32, SPAN>;
  for (var k = 0u; k < N; k++) {
    let left = a[id.y * N + k];
    for (var i = 0u; i < SPAN; i++) {
      sums[i] += left * b[k * N + min(first + i, N - 1)];
    }
  }

  for (var i = 0u; i < SPAN; i++) {
    if (first + SPAN <= N) {
      product[id.y * N + first + i] = sums[i];
    }
  }
}
