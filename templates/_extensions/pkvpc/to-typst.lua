-- pkvpc's blocks as calls of the functions in blocks.typ.
local common = require("common")
local map = common.map
local typst = {}

local LONG_WORD = 48 -- bytes

local function raw(...)
  return pandoc.RawBlock("typst", table.concat({ ... }))
end

local escapes = { ["\\"] = "\\\\", ['"'] = '\\"', ["\n"] = "\\n", ["\t"] = " " }

local function quoted(text)
  return '"' .. text:gsub('[\\"\n\t]', escapes) .. '"'
end

-- An expression for text in which the places to break a word are marked.
local function marked(text)
  return text:find(common.BREAK) and "pk-breakable(" .. quoted(text) .. ")" or quoted(text)
end

-- An expression for any text. A word that may not fit on a line can break every few characters.
local function literal(text)
  return marked((text:gsub("[^ \n]+", function(word)
    if #word > LONG_WORD then
      return (word:gsub(utf8.charpattern:rep(8), "%0" .. common.BREAK))
    end
  end)))
end

local function array(items, convert)
  return "(" .. map(items, function(item) return convert(item) .. "," end) .. ")"
end

local function literals(items)
  return array(items, literal)
end

local function wrap(call, content)
  return pandoc.Blocks({ raw("#", call, "[") }) .. content .. { raw("]") }
end

function typst.text(text)
  return pandoc.RawInline("typst", "#" .. literal(text) .. ";")
end

function typst.image(image, alt)
  local path = image.src:gsub("%%(%x%x)", common.unhex)
  local width = image.attributes.width or "auto"
  local call = string.format("#box(image(%s, width: %s, alt: %s))", quoted(path), width, quoted(alt))
  return pandoc.RawInline("typst", call)
end

function typst.figure(content)
  return wrap("pk-figure", content)
end

function typst.lead(content)
  return wrap("block(sticky: true)", content)
end

function typst.note(content)
  return wrap("pk-note", content)
end

function typst.notice(content, kind)
  return wrap("pk-notice(" .. quoted(kind) .. ")", content)
end

function typst.new_page(heading)
  return { raw("#pagebreak(weak: true)"), heading }
end

function typst.landscape(content)
  return pandoc.Blocks({ raw("#[#set page(flipped: true)") }) .. content .. { raw("]") }
end

function typst.equations(lines)
  return wrap("pk-equations", lines)
end

function typst.listing(lines)
  return raw("#pk-listing(", array(lines, function(line)
    return literals({ line.record, line.code, line.comment })
  end), ")")
end

function typst.table(spec)
  return raw(
    "#pk-table(widths: ", array(spec.widths, function(width) return width .. "fr" end),
    ", width: ", spec.inches, "in",
    ", gaps: ", array(spec.gaps, function(gap) return gap .. "pt" end),
    ", aligns: ", array(spec.align, tostring),
    ", head: ", array(spec.head, marked),
    ", notes: ", literals(spec.notes),
    ", rows: ", array(spec.rows, function(line)
      return "\n" .. (line.group and literal(line.group) or array(line.cells, marked))
    end), ")"
  )
end

function typst.document(doc, cover)
  quarto.doc.include_file("in-header", "blocks.typ")
  if cover then
    doc.blocks:insert(1, raw(
      "#pk-cover(title: ", literal(cover.title),
      ", subtitle: ", literal(cover.subtitle),
      ", facts: ", array(cover.facts, literals),
      ", signatures: ", literals(cover.signatures), ")"
    ))
    doc.meta["pk-title"] = pandoc.Inlines({ pandoc.RawInline("typst", quoted(cover.title)) })
    doc.meta["pk-header"] = pandoc.Inlines({ typst.text(cover.header) })
  end
  return doc
end

return typst
