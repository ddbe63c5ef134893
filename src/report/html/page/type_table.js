// The table of a look's types.

/** @param {string|null} text */
function nameCell(text) {
  return Object.assign(textCell(text ?? '–', 'code'), {title: text ?? ''});
}

/**
 * With what a narrow window has no columns for.
 * @param {TypeData} type
 */
function typeCell(type) {
  const cell = nameCell(type.name);
  const notes = [
    type.holder && `held by ${type.holder}`,
    type.probable && `probably from ${type.probable}`,
    type.unreachable && `${formatSize(type.unreachable)} unreachable`,
    type.grown && `grown ${formatChange(type.grown)}`,
  ];
  cell.append(element('div', 'if-narrow dim', notes.filter(Boolean).join(', ')));
  if (type.growth) cell.append(element('div', 'if-narrow alert', formatRate(type.growth)));
  return cell;
}

/**
 * Those that some type has a figure for.
 * @param {TypeData[]} types
 */
function typeColumns(types) {
  const most = types.reduce((most, type) => Math.max(most, type.bytes), 0);
  const ofName = (/** @type {'holder'|'probable'} */ name, /** @type {string} */ title) => ({
    name,
    title,
    align: 'wide',
    ascends: true,
    isExtra: true,
    key: (/** @type {TypeData} */ type) => type[name] ?? '\uffff',
    cell: (/** @type {TypeData} */ type) => nameCell(type[name]),
  });
  /** @type {Array<Column<TypeData> & {name: keyof TypeData}>} */
  const columns = [
    {
      name: 'name',
      title: 'Type',
      align: 'wide',
      ascends: true,
      key: type => type.name,
      cell: typeCell
    },
    {
      name: 'bytes',
      title: 'Bytes',
      key: type => type.bytes,
      cell: ({bytes}) => meteredCell(formatSize(bytes), bytes, most),
    },
    {
      name: 'blocks',
      title: 'Blocks',
      key: type => type.blocks,
      cell: type => textCell(COUNTS.format(type.blocks)),
    },
    {
      name: 'grown',
      title: 'Grown',
      isExtra: true,
      key: type => type.grown ?? 0,
      cell: ({grown}) =>
          grown ? textCell(formatChange(grown), grown > 0 ? 'more' : 'less') : textCell('–', 'dim'),
    },
    {
      name: 'trend',
      title: 'Trend',
      isExtra: true,
      key: type => type.growth,
      cell: type => element('td', '', ...styledNodes(type.trend?.replace(/-(?!\d)/, '–') ?? '')),
    },
    {
      name: 'unreachable',
      title: 'Unreachable',
      isExtra: true,
      key: type => type.unreachable ?? 0,
      cell: ({unreachable}) =>
          unreachable ? textCell(formatSize(unreachable), 'alert') : textCell('–', 'dim'),
    },
    ofName('holder', 'Held by'),
    ofName('probable', 'Probably from'),
  ];
  return columns.filter(column => types.some(type => type[column.name] !== null));
}

/**
 * @param {Table<TypeData>} table
 * @param {TypeData[]} types
 * @param {string} search
 */
function showTypes(table, types, search) {
  const matches = matcherOf(search);
  const columns = typeColumns(types);
  // They come ranked as in the text report: what grows may lead, and bytes or blocks follow.
  const sortedBy =
      columns.filter(({name}) => ['bytes', 'blocks', 'trend', 'grown'].includes(name))
          .find(({key}) => types.every((type, i) => !i || key(type) <= key(types[i - 1])));
  table.show({
    columns,
    rows: types.filter(type => matches(type.name) || matches(type.holder)),
    noun: 'type',
    scope: search ? ` with “${search}”` : ' in the whole heap',
    sortedBy: sortedBy?.name ?? '',
  });
}
