/** Rows in aligned columns. A column in which every cell below the first row starts with a digit is set to the right. */
export function table(rows: readonly (readonly string[])[], indent = ''): string {
  const columns = (rows[0] ?? []).map((_, column) => ({
    width: Math.max(...rows.map((row) => row[column]?.length ?? 0)),
    numeric: rows.length > 1 && rows.slice(1).every((row) => /^\d/.test(row[column] ?? '')),
  }));
  const line = (row: readonly string[]): string =>
    columns.map(({ width, numeric }, column) => (row[column] ?? '')[numeric ? 'padStart' : 'padEnd'](width)).join('  ');
  return rows.map((row) => (indent + line(row)).trimEnd()).join('\n');
}
