// The table of size classes.

/**
 * @param {Table<number>} table its rows are places in the moment's sizes
 * @param {View} view
 */
function showSizes(table, view) {
  const {sizes} = view.moment;
  const rows = sizes.flatMap(([, allocs, live], i) => allocs || live ? [i] : []);
  const bound = (/** @type {number} */ i) => sizes[i] ? formatRoundSize(sizes[i][0]) : '';
  byId('sizes-card').hidden = !rows.length;
  table.show({
    rows,
    noun: 'size',
    sortedBy: 'from',
    columns: [
      {name: 'from', title: 'From', ascends: true, key: i => i, cell: i => textCell(bound(i))},
      {name: 'below', title: 'Below', key: i => i, cell: i => textCell(bound(i + 1), 'dim')},
      {
        name: 'allocs',
        title: 'Allocations',
        ...meteredColumn(view, 'count', rows, i => sizes[i][1])
      },
      {name: 'live', title: 'Live blocks', ...meteredColumn(view, 'count', rows, i => sizes[i][2])},
    ],
  });
}
