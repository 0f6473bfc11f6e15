// Sums each row of a matrix, a workgroup to a row.
// It takes a subgroup to be 32 wide, as on NVIDIA. Elsewhere it is not.
enable subgroups;

const COLUMNS = 200u;
override GROUP: u32 = 64;

@group(0) @binding(0) var<storage, read> matrix: array<u32>;
@group(0) @binding(1) var<storage, read_write> sums: array<atomic<u32>>;

@compute @workgroup_size(GROUP)
fn main(
  @builtin(workgroup_id) row: vec3u,
  @builtin(local_invocation_index) index: u32,
) {
  var own = 0u;
  for (var column = index; column < COLUMNS; column += GROUP) {
    own += matrix[row.x * COLUMNS + column];
  }

  let total = subgroupAdd(own);
  if (index % 32 == 0) { // Try subgroupElect().
    atomicAdd(&sums[row.x], total);
  }
}
