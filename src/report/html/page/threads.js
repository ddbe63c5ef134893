// The table of threads.

/**
 * @param {Table<Thread>} table
 * @param {View} view
 */
function showThreads(table, view) {
  const rows = view.moment.threads;
  table.show({
    rows,
    noun: 'thread',
    sortedBy: 'allocated',
    columns: [
      {
        name: 'id',
        title: 'Id',
        ascends: true,
        key: ([tid]) => tid,
        cell: ([tid]) => textCell(tid ? `${tid}` : '–', 'dim'),
      },
      {
        name: 'name',
        title: 'Name',
        align: 'wide',
        ascends: true,
        key: ([, name]) => name,
        cell: ([, name]) => textCell(name, 'code'),
      },
      {
        name: 'allocs',
        title: 'Allocations',
        isExtra: true,
        key: thread => thread[2],
        cell: thread => textCell(view.amount(thread[2], 'count')),
      },
      {
        name: 'allocated',
        title: 'Allocated',
        ...meteredColumn(view, 'bytes', rows, thread => thread[3]),
      },
      {
        name: 'freed',
        title: 'Freed',
        key: thread => thread[4],
        cell: thread => textCell(view.amount(thread[4], 'bytes')),
      },
    ],
  });
}
