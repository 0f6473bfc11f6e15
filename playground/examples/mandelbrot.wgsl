// The Mandelbrot set in fixed point, so that every device gives the same bits.
// It is right at every tiling. Which is the fastest on your GPU?

const N = 96u;
const ONE = 1 << 12;
override WIDTH: u32 = 8;
override HEIGHT: u32 = 8;

@group(0) @binding(0) var<storage, read_write> steps: array<u32>;

@compute @workgroup_size(WIDTH, HEIGHT)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (any(id.xy >= vec2u(N))) {
    return;
  }

  let c = (vec2i(id.xy) - vec2i(72, 48)) * ONE / 36;
  var z = vec2i();
  var count = 0u;
  while (count < 24 && dot(z, z) < 4 * ONE * ONE) {
    z = vec2i(z.x * z.x - z.y * z.y, 2 * z.x * z.y) / ONE + c;
    count++;
  }
  steps[id.y * N + id.x] = count;
}
