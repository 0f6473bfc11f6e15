// Sums each column of a row-major matrix. An invocation owns TILE neighbouring columns.
//
// The trap: the host sizes its grid from TILE, but the loop body is unrolled by hand for 4.
// A larger TILE still compiles and runs, and gives the same wrong answer on every GPU.
override TILE: u32 = 4;
const GROUP = 8u;

struct Size { rows: u32, columns: u32 }

@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<storage, read> matrix: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let first = id.x * TILE;
  var total = vec4f();
  for (var row = 0u; row < size.rows; row++) {
    let at = row * size.columns + first;
    total += vec4(matrix[at], matrix[at + 1], matrix[at + 2], matrix[at + 3]);
  }
  for (var i = 0u; i < 4; i++) {
    if first + i < size.columns {
      sums[first + i] = total[i];
    }
  }
}
