-- Turns the blocks that pkvpc wrote, whose text is in hex, into the output format.
-- It runs at `post-quarto`, after which nothing reads text as markup any more.
local common = require("common")

local writer
if quarto.doc.is_format("typst") then
  writer = require("to-typst")
elseif quarto.doc.is_format("docx") then
  writer = require("to-word")
else
  writer = require("to-html")
end

local cover

local function has_class(block, class)
  return block.t == "Div" and block.classes:includes(class)
end

local function data(div)
  return pandoc.json.decode(common.unhex(div.attributes.hex), false)
end

-- A section may refer to a part that the document does not show, which Quarto leaves as ?@name.
local function reference(content)
  local kind = pandoc.utils.stringify(content):match("^%?@(%l+)%-")
  local kinds = { fig = "figure", tbl = "table", sec = "section" }
  return kind and writer.text("[omitted " .. (kinds[kind] or "part") .. "]") or content
end

local function span(element)
  if element.classes:includes("pk-text") then
    local words = common.unhex(element.attributes.hex):gsub("[\n\t]", " ")
    local text = (element.classes:includes("pk-code") and (writer.code or pandoc.Code) or writer.text)(words)
    text = element.classes:includes("pk-emphasis") and pandoc.Emph({ text }) or text
    return element.classes:includes("pk-strong") and pandoc.Strong({ text }) or text
  elseif element.classes:includes("pk-math") then
    return pandoc.Math("InlineMath", common.unhex(element.attributes.hex))
  elseif element.classes:includes("pk-ref") then
    return reference(element.content)
  end
end

local function image(element)
  local hex = element.attributes["pk-alt"]
  if hex then
    element.attributes["pk-alt"] = nil
    return writer.image(element, (common.unhex(hex):gsub("[\n\t]", " ")))
  end
end

local function div(element)
  local classes = element.classes
  if classes:includes("pk-table") then
    return writer.table(data(element))
  elseif classes:includes("pk-listing") then
    local listing = data(element)
    return writer.listing(common.lines(listing.text, listing.language))
  elseif classes:includes("pk-equation") then
    return writer.equations(pandoc.List(data(element)):map(function(tex)
      return pandoc.Para({ pandoc.Math("DisplayMath", tex) })
    end))
  elseif classes:includes("pk-look") then
    common.look = data(element)
    return {}
  elseif classes:includes("pk-cover") then
    cover = data(element)
    return {}
  elseif classes:includes("pk-notice") then
    return writer.notice(element.content, element.attributes.kind)
  elseif classes:includes("pk-lead") then
    element.content = writer.lead and writer.lead(element.content) or element.content
    return element
  elseif classes:includes("pk-note") then
    return writer.note(element.content)
  elseif classes:includes("pk-figure") then
    return writer.figure(element.content)
  end
end

local function code_block(element)
  if element.classes:includes("nonmem") then
    return writer.listing(common.lines(element.text, "nonmem"))
  elseif element.classes:includes("cell-code") and element.text:match("^%s*%%%%nonmem ") then
    return {} -- the cell shows its control stream itself
  end
end

local function float(element)
  element.attributes["pk-alt"] = nil -- Quarto copied it from the image
  return writer.float and writer.float(element) or element
end

-- A heading reaches the contents only from the top level, so blocks leave the cell's divisions.
local function unwrap(element)
  if element.classes:includes("pk-blocks") or element.classes:includes("pk-list") then
    return element.content
  end
  if element.classes:includes("cell") or element.classes:includes("cell-output") then
    if element.content:find_if(function(block) return block.t == "Header" or has_class(block, "pk-landscape") end) then
      return element.content
    end
  end
end

-- Landscape blocks in a row share their pages, with the headings and words that lead up to them.
local function turn_pages(blocks)
  local result, turned = pandoc.Blocks({}), pandoc.Blocks({})
  local leading = pandoc.Blocks({})
  local function flush()
    if #turned > 0 then
      result:extend(writer.landscape(turned))
    end
    result:extend(leading)
    turned, leading = pandoc.Blocks({}), pandoc.Blocks({})
  end
  for _, block in ipairs(blocks) do
    if has_class(block, "pk-landscape") then
      turned, leading = turned .. leading .. block.content, pandoc.Blocks({})
    elseif has_class(block, "pk-lead") then
      leading:extend(block.content)
    elseif block.t == "Header" then
      leading:extend(block.classes:includes("new-page") and writer.new_page(block) or { block })
    else
      flush()
      result:insert(block)
    end
  end
  flush()
  return result
end

local function stamp(facts)
  local epoch = math.tointeger(os.getenv("SOURCE_DATE_EPOCH") or "")
  table.insert(facts, { "Status", common.look.draft and "DRAFT" or "FINAL" })
  table.insert(facts, { "Date", epoch and os.date("!%Y-%m-%d", epoch) or os.date("%Y-%m-%d") })
end

local function document(doc)
  if cover then
    stamp(cover.facts)
  end
  doc.blocks = turn_pages(doc.blocks)
  return writer.document(doc, cover)
end

return {
  {
    Span = span,
    Image = image,
    Link = writer.link,
    CodeBlock = code_block,
    FloatRefTarget = float,
    Div = function(element) return div(element) or unwrap(element) end,
    Pandoc = document,
  },
}
