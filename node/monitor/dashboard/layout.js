// Lays a chain out in columns, callers on the left. Nodes take the even columns
// and the edges' labels the odd ones, so that nothing overlaps. An edge that
// crosses further columns keeps a gap in each.

/** Orders nodes so that every edge runs forward, but for those that close a loop. */
function forwardOrder(nodes, edges) {
  const called = new Set(edges.filter((e) => e.from !== e.to).map((e) => e.to));
  const seen = new Set();
  const order = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    edges.filter((e) => e.from === id).forEach((e) => visit(e.to));
    order.unshift(id);
  };
  const ids = nodes.map((n) => n.id);
  [...ids.filter((id) => !called.has(id)), ...ids].forEach(visit);
  return order;
}

/** Returns the columns of cells, and for each edge the cells that it passes, left to right. */
export function layout(nodes, edges) {
  const order = forwardOrder(nodes, edges);
  const ends = (e) => (order.indexOf(e.from) <= order.indexOf(e.to) ? [e.from, e.to] : [e.to, e.from]);
  const cells = new Map(nodes.map((node) => [node.id, { node, column: 0, before: [] }]));
  const spans = edges.map((edge) => ({ edge, ends: ends(edge).map((id) => cells.get(id)) }));
  for (const id of order) {
    for (const { ends: [left, right] } of spans) {
      if (left.node.id === id && left !== right) right.column = Math.max(right.column, left.column + 2);
    }
  }

  const columns = [];
  const place = (cell) => (columns[cell.column] ??= []).push(cell);
  cells.forEach(place);
  const routes = spans.map(({ edge, ends: [left, right] }) => {
    const path = [left];
    for (let column = left.column + 1; column < Math.max(right.column, left.column + 2); column++) {
      path.push({ edge: path.length === 1 && edge, column, before: [path.at(-1)], toward: right.node.name });
      place(path.at(-1));
    }
    if (left !== right) right.before.push(path.at(-1));
    return { edge, path: [...path, right], backward: left.node.id !== edge.from };
  });

  // Each cell goes level with what leads to it, which keeps lines from crossing.
  const level = (cell) => cell.before.reduce((sum, other) => sum + other.row, 0) / (cell.before.length || 1);
  for (const column of columns) {
    column.sort((a, b) => level(a) - level(b) || (a.toward ?? "").localeCompare(b.toward ?? ""));
    column.forEach((cell, row) => (cell.row = row));
  }
  return { columns, routes };
}
