-- Does for pkvpc's own templates the little that they need of Quarto, in a quarter of its time:
-- it numbers figures, tables and equations, resolves the references to them, and runs the filters.
-- Their Markdown is all of pkvpc's writing, since even the analyst's text has been written anew.
local folder = pandoc.path.directory(PANDOC_SCRIPT_FILE)
local headers = pandoc.Blocks({})
package.path = pandoc.path.join({ folder, "?.lua;" }) .. package.path
quarto = {
  doc = {
    is_format = function(name) return name == FORMAT end,
    include_text = function(_, text) headers:insert(pandoc.RawBlock(FORMAT, text)) end,
  },
  metadata = { get = function() end },
  utils = {
    resolve_path = function(name) return pandoc.path.join({ folder, name }) end,
    as_inlines = pandoc.Inlines,
    as_blocks = pandoc.Blocks,
  },
}
local common = require("common")
common.has_vector_figures = true

local KINDS = { fig = "Figure", tbl = "Table", eq = "Equation" }
local counts, numbers = { fig = 0, tbl = 0, eq = 0 }, {}

local function kind_of(identifier)
  return identifier:match("^(%a+)%-")
end

local function number(identifier)
  local kind = kind_of(identifier)
  counts[kind] = counts[kind] + 1
  numbers[identifier] = counts[kind]
end

local function label(identifier)
  return KINDS[kind_of(identifier)] .. "\u{a0}" .. numbers[identifier]
end

-- Until it is written, a figure or table is a division whose last paragraph is its caption.
local function is_float(div)
  local kind = kind_of(div.identifier)
  return kind == "fig" or kind == "tbl"
end

local function parts(div)
  local content = div.content:clone()
  return content, content:remove().content
end

local function equation(math, identifier)
  number(identifier)
  if FORMAT == "typst" then
    local start = pandoc.RawInline("typst", '#math.equation(block: true, numbering: "(1)", [ ')
    return { start, math, pandoc.RawInline("typst", " ])<" .. identifier .. ">") }
  end
  math.text = math.text .. " \\qquad(" .. numbers[identifier] .. ")"
  return pandoc.Span({ math }, { id = identifier })
end

-- In Word, Quarto leaves an empty line between two tables.
local function apart(blocks)
  local function is_table(block) return block.t == "Div" and kind_of(block.identifier) == "tbl" end
  for at = #blocks, 2, -1 do
    if is_table(blocks[at - 1]) and is_table(blocks[at]) then
      blocks:insert(at, pandoc.Para({ pandoc.Space() }))
    end
  end
  return blocks
end

local numbering = {
  Figure = function(figure)
    number(figure.identifier)
    local image = figure.content[1].content[1]
    local caption = pandoc.Para(image.caption)
    image.caption = {}
    return pandoc.Div({ pandoc.Plain({ image }), caption }, { id = figure.identifier })
  end,
  Div = function(div)
    if is_float(div) then
      number(div.identifier)
    end
  end,
  Blocks = FORMAT == "docx" and apart or nil,
  Para = function(para)
    local math, mark = para.content[1], para.content[3]
    local identifier = mark and math.t == "Math" and (mark.text or ""):match("^{#(eq%-.+)}$")
    return identifier and pandoc.Para(equation(math, identifier)) or nil
  end,
}

local references = {
  Cite = function(cite)
    local id = cite.citations[1].id
    if not KINDS[kind_of(id)] and kind_of(id) ~= "sec" then
      return nil -- a work, for citations.lua
    elseif not numbers[id] then
      return pandoc.Strong({ pandoc.Str("?@" .. id) })
    elseif FORMAT == "typst" then
      return pandoc.RawInline("typst", ("#ref(<%s>, supplement: [%s])"):format(id, KINDS[kind_of(id)]))
    end
    return pandoc.Link({ pandoc.Str(label(id)) }, "#" .. id, "", { class = "quarto-xref" })
  end,
}

-- Shows each figure and table to a filter as Quarto would.
local function with_floats(filter)
  local on_float, on_div = filter.FloatRefTarget, filter.Div
  filter.FloatRefTarget = nil
  filter.Div = on_float and function(div)
    if not is_float(div) then
      return on_div(div)
    end
    local float = { identifier = div.identifier, order = { order = numbers[div.identifier] }, attributes = {} }
    float.content, float.caption_long = parts(div)
    local written = on_float(float)
    return written ~= float and written or nil
  end or on_div
  return filter
end

local function raw(text)
  return pandoc.Blocks({ pandoc.RawBlock(FORMAT, text) })
end

local function write_float(div)
  if not is_float(div) then
    return nil
  end
  local id, content, caption = div.identifier, parts(div)
  local kind = kind_of(id)
  if FORMAT == "typst" then
    local between = ("], caption: figure.caption(position: %s, ["):format(kind == "tbl" and "top" or "bottom")
    local after = (']), kind: "quarto-float-%s", supplement: "%s")\n<%s>\n'):format(kind, KINDS[kind], id)
    return raw("#figure([") .. content .. raw(between) .. { pandoc.Plain(caption) } .. raw(after)
  end
  local words = pandoc.Plain(pandoc.Inlines({ pandoc.Str(label(id) .. ". ") }) .. caption)
  local captioned, body = raw("<figcaption>") .. { words } .. raw("</figcaption>"), { pandoc.Div(content) }
  local both = kind == "tbl" and captioned .. body or pandoc.Blocks(body) .. captioned
  return pandoc.Div(raw("<figure>") .. both .. raw("</figure>"), { id = id })
end

local function with_headers(doc)
  if FORMAT == "html" then
    headers:insert(1, pandoc.RawBlock("html", "<style>\n" .. common.read("page.css") .. "</style>"))
    doc.meta.lang, doc.meta["toc-title"] = "en", "Contents"
  end
  doc.meta["header-includes"] = #headers > 0 and headers or nil
  return doc
end

require("sections") -- which defines `Pandoc`
local filters = pandoc.List({ { Pandoc = Pandoc }, numbering, references })
filters:extend(pandoc.List(require("pkvpc")):map(with_floats))
filters:insert({ Div = write_float, Pandoc = with_headers })
return filters
