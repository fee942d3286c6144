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

function html.table(spec)
  local function row(cells, name, scope)
    return "<tr>" .. map(cells, function(cell, column)
      local gap = spec.gaps[column] > 0 and " pk-gap" or ""
      return tag(name, cell, string.format('class="pk-%s%s"%s', spec.align[column], gap, scope))
    end) .. "</tr>\n"
  end
  return raw(
    string.format('<div class="pk-table%s"><table><colgroup>', spec.inches > 7 and " pk-wide" or ""),
    map(spec.widths, function(width) return string.format('<col style="width:%.2f%%">', 100 * width) end),
    "</colgroup><thead>", row(spec.head, "th", ' scope="col"'), "</thead><tbody>",
    map(spec.rows, function(line)
      if line.group then
        local attributes = string.format('class="pk-group" colspan="%d"', #spec.head)
        return "<tr>" .. tag("th", line.group, attributes) .. "</tr>\n"
      end
      return row(line.cells, "td", "")
    end),
    "</tbody></table>",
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
    "<dl>", map(cover.facts, function(fact) return tag("dt", fact[1]) .. tag("dd", fact[2]) end), "</dl>",
    signatures,
    "</header>"
  )
end

function html.document(doc, cover)
  local styles = assert(io.open(quarto.utils.resolve_path("blocks.css")))
  quarto.doc.include_text("in-header", "<style>\n" .. styles:read("a") .. "</style>")
  styles:close()
  if cover then
    doc.blocks:insert(1, title_page(cover))
    doc.meta.pagetitle = pandoc.Inlines({ pandoc.Str(cover.title) })
    doc.meta.title, doc.meta.subtitle, doc.meta["pk-cover"] = nil, nil, true
  end
  return doc
end

return html
