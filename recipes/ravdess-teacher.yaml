# emotion2vec's outputs for every frame of RAVDESS, cached to distil a student.
# Unpack Audio_Speech_Actors_01-24.zip and Audio_Song_Actors_01-24.zip into the folder `ravdess` beside this file.
name: ravdess-teacher
sources:
  - path: ravdess
    fields: "{modality}-{channel}-{emotion}-{intensity}-{statement}-{repetition}-{actor}"
    where:
      channel: ["01", "02"]  # speech and song
    splits:
      train: {actor: {min: 1, max: 18}}
      test: {actor: {min: 19, max: 24}}
features:
  - kind: teacher_states
    model: emotion2vec/emotion2vec_plus_base
publish:
  - path: ../out/ravdess-teacher
