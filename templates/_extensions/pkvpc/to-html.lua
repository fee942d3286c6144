-- pkvpc's blocks as HTML.
local common = require("common")
local map, xml = common.map, common.xml
local html = {}

local function raw(...)
  return pandoc.RawBlock("html", table.concat({ ... }))
end

local function tag(name, text, attributes)
  return string.format("<%s%s>%s</%s>", name, attributes and " " .. attributes or "", xml(text), name)
end

html.text = pandoc.Str

function html.image(image, alt)
  image.attributes.alt = alt
  return image
end

function html.figure(content)
  return pandoc.Div(content, { class = "pk-figure" })
end

function html.note(content)
  return pandoc.Div(content, { class = "pk-note" })
end

function html.notice(content, kind)
  return pandoc.Div(content, { class = "pk-notice pk-" .. kind, role = "note" })
end

function html.new_page(heading)
  return { heading }
end

function html.landscape(content)
  return content
end

function html.equations(lines)
  return pandoc.Div(lines, { class = "pk-equation" })
end

function html.listing(lines)
  return raw('<pre class="pk-listing">\n', map(lines, function(line)
    local record = line.record ~= "" and tag("b", line.record) or ""
    return record .. xml(line.code) .. (line.comment ~= "" and tag("i", line.comment) or "") .. "\n"
  end), "</pre>")
end

-- On a phone a table scrolls, unless it has so few columns that they can wrap.
local function least_width(spec)
  return #spec.head <= 2 and 0 or spec.inches > 7 and 48 or math.min(36, 6 * #spec.head)
end

function html.table(spec)
  local function row(cells, name, scope)
    return "<tr>" .. map(cells, function(cell, column)
      local gap = spec.gaps[column] > 0 and " pk-gap" or ""
      return tag(name, cell, string.format('class="pk-%s%s"%s', spec.align[column], gap, scope))
    end) .. "</tr>\n"
  end
  return raw(
    string.format('<div class="pk-table%s"><div tabindex="0">', spec.inches > 7 and " pk-wide" or ""),
    string.format('<table style="min-width:%drem"><colgroup>', least_width(spec)),
    map(spec.widths, function(width) return string.format('<col style="width:%.2f%%">', 100 * width) end),
    "</colgroup><thead>", row(spec.head, "th", ' scope="col"'), "</thead><tbody>",
    map(spec.rows, function(line)
      if line.group then
        local attributes = string.format('class="pk-group" colspan="%d"', #spec.head)
        return "<tr>" .. tag("th", line.group, attributes) .. "</tr>\n"
      end
      return row(line.cells, "td", "")
    end),
    "</tbody></table></div>",
    map(spec.notes, function(note) return tag("p", note, 'class="pk-note"') end),
    "</div>"
  )
end

local function title_page(cover)
  local signatures = map(cover.signatures, function(role)
    return "<tr>" .. tag("th", role) .. "<td></td><td></td><td></td></tr>"
  end)
  if signatures ~= "" then
    signatures = '<table class="pk-signatures"><tr><td></td><th>Name</th><th>Signature</th>'
      .. "<th>Date</th></tr>" .. signatures .. "</table>"
  end
  return raw(
    '<header class="pk-cover">',
    tag("p", cover.header, 'class="pk-header"'),
    tag("h1", cover.title),
    tag("p", cover.subtitle, 'class="pk-subtitle"'),
    common.look.draft and '<p class="pk-subtitle"><b class="pk-draft">DRAFT</b></p>' or "",
    "<dl>", map(cover.facts, function(fact) return tag("dt", fact[1]) .. tag("dd", fact[2]) end), "</dl>",
    signatures,
    "</header>"
  )
end

local captions = { Figure = {}, Table = {} }

function html.float(float)
  local kind, text = common.numbered(float)
  if kind then
    local entry = string.format("%s %d. %s", kind, float.order.order, pandoc.utils.stringify(text))
    table.insert(captions[kind], "<li>" .. tag("a", entry, 'href="#' .. xml(float.identifier) .. '"') .. "</li>")
  end
end

local function list(title, entries)
  local folded = "<details>" .. tag("summary", title) .. "<ul>" .. table.concat(entries) .. "</ul></details>"
  return #entries > 0 and folded or ""
end

function html.document(doc, cover)
  local look = common.look
  quarto.doc.include_text("in-header", string.format(
    "<style>\n:root { --pk-heading: #%s; --pk-shade: #%s; }\n%s</style>",
    look.heading, look.shade, common.read("blocks.css")
  ))
  doc.meta["pk-script"] = pandoc.Blocks({ raw("<script>\n", common.read("page.js"), "</script>") })
  if cover then
    doc.blocks:insert(1, title_page(cover))
    if look.logo then
      local logo = pandoc.Image({ pandoc.Str("Logo") }, look.logo.path, "", { width = look.logo.width })
      doc.blocks:insert(1, pandoc.Div({ pandoc.Plain({ logo }) }, { class = "pk-logo" }))
    end
    local lists = raw(list("Tables", captions.Table), list("Figures", captions.Figure))
    doc.meta["pk-lists"], doc.meta["pk-draft"] = pandoc.Blocks({ lists }), look.draft
    doc.meta.pagetitle = pandoc.Inlines({ pandoc.Str(cover.title) })
    doc.meta.title, doc.meta.subtitle, doc.meta["pk-cover"] = nil, nil, true
  end
  return doc
end

return html
