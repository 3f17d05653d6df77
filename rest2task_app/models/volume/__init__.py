"""SwiFUN and BrainVolCNN: networks from volumes of rest to volumes of activation."""
